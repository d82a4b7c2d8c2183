"""Name the remedies that `option` cannot: those that are not one keyword with one flag."""

from detkit._core.errors import option


def by_interface(in_python: str, in_command: str) -> str:
    """The wording for whichever the user is calling."""
    return in_command if option("any").startswith("--") else in_python


def head_option(keyword: str, value: object) -> str:
    """A head's setting that has no flag of its own."""
    text = ",".join(map(str, value)) if isinstance(value, tuple) else value
    return by_interface(option(keyword, value), f"--set {keyword}={text}")


def quantization_option() -> str:
    return by_interface("quantization=(scale, zero_point)", "--quantization SCALE,ZERO_POINT")


def layout_option(channels_last: bool) -> str:
    flag = "--channels-last" if channels_last else "--channels-first"
    return by_interface(option("channels_last", channels_last), flag)


def normalized_option(normalized: bool) -> str:
    """The flag can only turn it on."""
    return option("normalized", True) if normalized else head_option("normalized", False)
