"""Composes one experiment's config with Hydra, as plain dicts."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bench.cli.arguments import GROUPS, SETTINGS
from bench.core import catalog
from bench.core.errors import InputError, unknown
from bench.core.protocol import SEEDS, SUITE_SEEDS

_CODE_GROUPS = ("idea", "model", "track")  # whose options are Python files, with or without a YAML


class _BuiltInConfigs(SearchPathPlugin):
    """Puts the packaged configs after the user's, so that of two with one name the user's wins."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        search_path.append("pairedbench", f"file://{catalog.folder_of('bench.conf')}")


def composed(overrides: dict[str, Any], config_dir: Path | None = None) -> dict[str, Any]:
    folders = [*([config_dir] if config_dir else []), catalog.folder_of("bench.conf")]
    chosen = {group: overrides[group] for group in GROUPS if group in overrides}
    with_yaml = {group: name for group, name in chosen.items() if _has_yaml(group, name, folders)}
    config = _from_hydra(config_dir, with_yaml)
    for key in config:
        if key not in (*GROUPS, *SETTINGS):
            raise unknown("key", key, (*GROUPS, *SETTINGS))
    for group, name in chosen.items():
        config[group] = {"name": name, **(config.get(group) or {} if group in with_yaml else {})}
    for key, value in overrides.items():
        if key not in GROUPS:
            _set(config, key.split("."), value)
    if config.get("seeds") is None:
        config["seeds"] = SUITE_SEEDS if "suite" in config else SEEDS
    if "name" not in config.get("idea", {}):
        names = ", ".join(catalog.files("idea"))
        raise InputError(
            f"Say which idea to test, as in +idea=symplectic. Choose from: {names}, or give a .py file."
        )
    for group in _CODE_GROUPS:
        if "name" in config.get(group, {}):
            if config_dir and group not in set(chosen) - set(with_yaml) and f"{group}.name" not in overrides:
                config[group]["name"] = _located(str(config[group]["name"]), config_dir / group)
            config[group]["name"] = name = str(config[group]["name"])
            if not (group == "idea" and catalog.is_folder(name)):
                catalog.find(group, name)
    return config


def _located(name: str, beside: Path) -> str:
    """A path in a YAML file counts from the working folder, or else from near that file."""
    if not catalog.is_file_name(name) or Path(name).is_file():
        return name
    near = (folder / name for folder in (beside, beside.parent, beside.parent.parent))
    return str(next((path for path in near if path.is_file()), name))


def _has_yaml(group: str, name: str, folders: list[Path]) -> bool:
    options = {path.stem for folder in folders for path in (folder / group).glob("*.yaml")}
    is_code = group in _CODE_GROUPS and (catalog.is_file_name(name) or name in catalog.files(group))
    if name not in options and not is_code and not (group == "idea" and catalog.is_folder(name)):
        raise catalog.unknown_name(group, name, {*options, *catalog.files(group)})
    return name in options


@contextlib.contextmanager
def hydra_started(config_dir: Path | None) -> Iterator[None]:
    Plugins.instance().register(_BuiltInConfigs)
    with initialize_config_dir(str(config_dir or catalog.folder_of("bench.conf")), version_base="1.3"):
        yield


def _from_hydra(config_dir: Path | None, choices: dict[str, str]) -> dict[str, Any]:
    try:
        with hydra_started(config_dir):
            config = compose("pairedbench", [f"{group}='{name}'" for group, name in choices.items()])
        plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError) as error:
        cause = str(error).partition("Config search path:")[0].strip()
        raise InputError(f"The config in {config_dir or 'the kit'} cannot be composed: {cause}") from None
    return plain


def _set(config: dict[str, Any], path: list[str], value: Any) -> None:
    """Sets a value after composition, so that one with `${` or a quote in it stays as it was typed."""
    for part in path[:-1]:
        if not isinstance(config.get(part), dict):
            config[part] = {}
        config = config[part]
    config[path[-1]] = value
