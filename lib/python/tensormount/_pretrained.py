"""A version of transformers' from_pretrained that loads from anything tensormount can open."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensormount._errors import AbsentError, UnsupportedError, UsageError
from tensormount._model import Model, open_model
from tensormount._options import Location, has_option, lists_of, source_of
from tensormount._safetensors import Framework, Slice
from tensormount._side_files import write_side_files
from tensormount._source import Source
from tensormount._tree import Tree

# Keywords of transformers' from_pretrained that we refuse, each with advice on what to do instead.
NOT_OFFERED = {
    "revision": "write ORG/NAME@REVISION",
    "subfolder": "pass options={'model': SUBFOLDER}",
    "variant": "name that file as the source",
    "gguf_file": "name that file as the source",
    "cache_dir": "set HF_HUB_CACHE, or name the model's folder",
    "token": "set HF_TOKEN",
    "state_dict": "leave it out",
}
# These keywords are hidden from the config loader and passed to the model loader. The config has attributes with the
# same names, so its loader would otherwise consume them.
FOR_THE_LOADER = ("dtype", "torch_dtype", "quantization_config")


class LazyWeight(Slice):
    """A weight that transformers reads on demand.

    It has a `dtype`, which transformers asks for before reading if the model's config specifies none.
    """

    @property
    def dtype(self) -> Any:
        import torch

        return getattr(torch, self._framework.readable(self._tensor).dtype.name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._framework.readable(self._tensor).shape

    def is_floating_point(self) -> bool:
        return bool(self.dtype.is_floating_point)


def has_weights(cls: Any) -> bool:
    import transformers

    return is_auto_model(cls) or issubclass(cls, transformers.PreTrainedModel)


def is_auto_model(cls: Any) -> bool:
    return hasattr(cls, "_model_mapping")


def is_for_model(name: str) -> bool:
    return name in ("config.json", "generation_config.json", "adapter_config.json") or name.endswith(".py")


def open_without_weights(source: Location, lists: tuple[str, ...]) -> Tree:
    """Opens `source` only to read its configuration files.

    If a folder does not hold exactly one model, it is opened with the option `collection`, which accepts any number.
    """
    tree = Tree(Source(source_of(source), lists, as_tree=True))
    try:
        tree.source.model()
    except (AbsentError, UsageError, UnsupportedError):
        if has_option(lists, "lora") or has_option(lists, "dequantize"):
            raise
        return Tree(Source(source_of(source), (*lists, "collection"), as_tree=True))
    return tree


def read_config(cls: Any, name: str, folder: Path, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Returns the model's config, and the keywords that the config did not consume."""
    import transformers

    given = keywords.pop("config", None)
    if isinstance(given, transformers.PreTrainedConfig):
        return given, keywords
    if given is None and not (folder / "config.json").exists():
        raise AbsentError(f"{name}: it has no config.json; pass config=, or name the whole folder or a pack of it")
    held = {key: keywords.pop(key) for key in FOR_THE_LOADER if key in keywords}
    reader = transformers.AutoConfig if is_auto_model(cls) else cls.config_class
    config, rest = reader.from_pretrained(folder if given is None else given, return_unused_kwargs=True, **keywords)
    rest.pop("name_or_path", None)
    return config, rest | held


def read_generation_config(folder: Path, changes: Mapping[str, Any]) -> Any:
    from transformers import GenerationConfig

    changes = {key: value for key, value in changes.items() if hasattr(GenerationConfig(), key)}
    if (folder / "generation_config.json").exists():
        return GenerationConfig.from_pretrained(folder, **changes)
    if (folder / "config.json").exists():
        return GenerationConfig.from_pretrained(folder, "config.json", _from_model_config=True, **changes)
    return None


def choose_class(auto_class: Any, config: Any, folder: Path, trusts_code: bool) -> tuple[Any, Any]:
    """Returns the model class that `auto_class` would choose, and the config for that class.

    We cannot call the Auto class itself, because it loads weights only from files.
    """
    from transformers.dynamic_module_utils import get_class_from_dynamic_module
    from transformers.models.auto import auto_factory

    own_code = getattr(config, "auto_map", {}).get(auto_class.__name__)
    if own_code and trusts_code:
        cls = get_class_from_dynamic_module(own_code, folder)
        cls.register_for_auto_class(auto_class)
        return auto_factory.add_generation_mixin_to_remote_model(cls), config
    if type(config) not in auto_class._model_mapping:
        remedy = "pass trust_remote_code=True if you trust its code" if own_code else "use another class"
        raise UsageError(f"{auto_class.__name__}: it has no model for a {type(config).__name__}; {remedy}")
    cls = auto_factory._get_model_class(config, auto_class._model_mapping)
    if cls.config_class is not config.sub_configs.get("text_config", object()):
        return cls, config
    # The class is only the language model of a multimodal model, so it takes the text config.
    text_config = copy.deepcopy(config.get_text_config())
    if getattr(config, "quantization_config", None) is not None:
        text_config.quantization_config = config.quantization_config
    return cls, text_config


def require_every_weight(name: str, cls: Any, report: Mapping[str, Any]) -> None:
    """Raises if weights are missing or mismatched, since transformers fills those with random numbers."""
    missing = sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])])
    if not missing:
        return
    unused = sorted(report["unexpected_keys"])
    cause = f"it lacks {len(missing)} of the weights of {cls.__name__}, such as {missing[0]!r}"
    if unused:
        cause += f", and has {len(unused)} others, such as {unused[0]!r}"
    raise AbsentError(f"{name}: {cause}; use the class that it was saved from, or the option rename or strip_prefix")


def load_model(
    cls: Any, model: Model, lists: Sequence[str], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    name = model._name
    folder = write_side_files(Tree(model._open_source), is_for_model)
    if (folder / "adapter_config.json").exists() and not has_option(lists, "lora"):
        raise UnsupportedError(f"{name}: it is or has a PEFT adapter; load the base with options={{'lora': ADAPTER}}")
    wants_report = keywords.pop("output_loading_info", False)
    config, rest = read_config(cls, name, folder, dict(keywords))
    named = getattr(config, "transformers_weights", None)
    if named and not (name.endswith(f"/{named}") or has_option(lists, "model", named)):
        raise UsageError(f"{name}: its configuration takes the weights from {named!r}; pass that as the option model")
    if rest.get("generation_config") is None:
        # Do what transformers does when it loads from a folder. A concrete model class applies the config's keywords to
        # the generation config too, but an Auto class does not.
        for_both = {} if is_auto_model(cls) else {key: keywords[key] for key in keywords.keys() - rest.keys()}
        rest["generation_config"] = read_generation_config(folder, for_both)
    if is_auto_model(cls):
        cls, config = choose_class(cls, config, folder, bool(keywords.get("trust_remote_code")))
    weights = {key: LazyWeight(tensor, Framework("pt", "cpu")) for key, tensor in model.items()}
    loaded, report = cls.from_pretrained(
        None, *arguments, config=config, state_dict=weights, output_loading_info=True, **rest
    )
    require_every_weight(name, type(loaded), report)
    loaded.name_or_path = loaded.config.name_or_path = name
    return (loaded, report) if wants_report else loaded


def from_pretrained(
    cls: Any, source: Location, *arguments: Any, options: Mapping[str, object] | str | None = None, **keywords: Any
) -> Any:
    """Works like cls.from_pretrained, for a model, tokenizer, processor or configuration class.

    `options` holds the tensormount command's -o options.
    """
    for key, remedy in NOT_OFFERED.items():
        if keywords.pop(key, None):
            raise UsageError(f"{key}: it has no meaning here; {remedy}")
    if keywords.pop("use_safetensors", None) is False:
        raise UsageError("use_safetensors: it has no meaning here; name the other file as the source")
    if not any(base.__module__.startswith("transformers.") for base in cls.__mro__):
        raise UsageError(f"{cls.__name__}: this is not a transformers class; load it from a mount's files/")
    lists = lists_of(options)
    if has_weights(cls):
        return load_model(cls, open_model(source, lists, needs_every_weight=True), lists, arguments, keywords)
    tree = open_without_weights(source, lists)
    folder = write_side_files(tree, lambda name: True)
    if not any(folder.iterdir()):
        raise AbsentError(
            f"{tree.source.name}: it has no configuration or tokenizer; name the model's whole folder or pack"
        )
    loaded = cls.from_pretrained(str(folder), *arguments, **keywords)
    if getattr(loaded, "name_or_path", None) == str(folder):
        loaded.name_or_path = tree.source.name
    return loaded
