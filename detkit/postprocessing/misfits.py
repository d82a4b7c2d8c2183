"""Refuse values that the named head cannot have produced, instead of decoding them to nonsense."""

from detkit._core.errors import InputError

PROBABILITY_RANGE = (-0.05, 1.05)  # quantisation strays a few steps past 0 and 1
LARGEST_FRACTION = 1.5  # boxes may reach beyond the input
SMALLEST_PIXELS = 4.0


def check_scores(activation: str, least: float, greatest: float, image: int) -> None:
    if not least <= greatest:
        raise InputError(f"the scores of image {image} in the batch hold NaN; they must be finite")
    if activation == "identity":
        if least < PROBABILITY_RANGE[0] or greatest > PROBABILITY_RANGE[1]:
            raise InputError(
                f"the head expects probabilities, but the scores run from {least:.3g} to "
                f"{greatest:.3g}. Logits need a sigmoid, or a raw head such as 'yolov8-raw'; a "
                "transposed output needs channels_last; or the output is another head's"
            )
    elif least >= 0 and 0 < greatest <= 1:
        raise InputError(
            "the head expects logits, but every score lies between 0 and 1: they are already "
            "probabilities. Use an exported head, such as 'yolov8' or 'yolov5'"
        )


def check_boxes(expects: str | None, largest: float, image: int) -> None:
    if largest != largest:
        raise InputError(f"a box of image {image} in the batch is not finite (NaN or infinity)")
    if expects == "pixels" and 0 < largest <= LARGEST_FRACTION:
        raise InputError(
            f"the head expects pixels, but no box number exceeds {largest:.3g}: the boxes are "
            "normalised. Set normalized=True on the head (--normalized)"
        )
    if expects == "fractions" and largest > SMALLEST_PIXELS:
        raise InputError(
            f"the head expects normalised boxes, but they reach {largest:.4g}: they are in pixels. "
            "Set normalized=False on the head"
        )
