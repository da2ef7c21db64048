"""pairedbench: is this idea better than a tuned baseline, and for the reason its author claims?"""

from pathlib import Path

from bench.version import VERSION as __version__

# In a checkout, models/, tracks/ and conf/ lie beside this package; a wheel has them inside it.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "models").is_dir():
    __path__.append(str(_HERE.parent))
