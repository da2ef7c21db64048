import jax

from bench.training.data import score_split

SPLITS = ("train", "validation", "test")


def rows_of(track, seed=0):
    """The rows of each split, without those that fill up a fold."""
    own = track.for_seed(seed)
    return [
        [row for row in own.generate(None, split, track.data["examples"][split]).tolist() if row >= 0]
        for split in SPLITS
    ]


def reference_scores(track):
    sizes = (track.budget.n_train, track.budget.n_val, track.budget.n_test)

    def scores(source):
        *known, test = map(track.generate, jax.random.split(jax.random.key(1), 3), SPLITS, sizes)
        batches = [track.batch(source, examples) for examples in known]
        return {
            name: score_split(track, fit(*batches), source, test, 16)
            for name, fit in track.references.items()
        }

    return {name: track.metric.value(score) for name, score in jax.jit(scores)(track.source).items()}


def codes_of(track):
    return [warning.code for warning in track.notices]


def encoded(track, rows):
    """What a model sees of these examples."""
    return jax.vmap(lambda x: track.encoder(8).apply({}, x))(
        track.batch(track.source, jax.numpy.array(rows)).x
    )
