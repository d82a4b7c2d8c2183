"""A tuning of NMS as a document."""

from typing import Any

from detkit._core.errors import counted
from detkit._core.text import duration
from detkit.analysis.sweep import NmsTrial
from detkit.analysis.tuning import Tuning
from detkit.report.comparison import in_words, of_difference
from detkit.report.documents import Document, Sheet


def _of_trial(trial: NmsTrial) -> dict[str, Any]:
    setting = dict.fromkeys(("method", "iou_threshold", "sigma")) | trial.setting.options
    return setting | {
        "AP": trial.ap,
        "f1": trial.f1,
        "score_threshold": trial.score_threshold,
        "seconds": trial.seconds,
    }


def _recommendation(tuning: Tuning) -> str:
    best, recommended = tuning.best.setting, tuning.recommended.setting
    if recommended != tuning.default:
        return f"Use {recommended}."
    if best == recommended:
        return f"Keep the default, {recommended}: it is the best setting."
    return f"Keep the default, {recommended}: the held-out images do not clearly favor {best}."


def of_tuning(tuning: Tuning) -> Document:
    def sheet(title: str, trials: list[NmsTrial], footnote: str = "") -> Sheet:
        rows = [
            [
                f"{each.setting}{' *' if each.setting == tuning.best.setting else ''}",
                f"{each.ap:.4f}",
                each.f1,
                each.score_threshold,
                duration(each.seconds),
            ]
            for each in trials
        ]
        return Sheet(["setting", "AP", "F1", "at score >", "NMS per image"], rows, title, footnote)

    tuned_on, others = (counted(count, "image") for count in tuning.image_counts)
    blocks: list[str | Sheet] = [
        _recommendation(tuning),
        sheet(f"On the {tuned_on} of the tuning split (* is the best):", tuning.trials),
    ]
    marked = [("choosing", trial) for trial in tuning.trials]
    marked += [
        ("held out", each)
        for each in dict.fromkeys([tuning.default_held_out, tuning.held_out])
        if each
    ]
    records = [
        {
            "images": images,
            **_of_trial(trial),
            "is_best": trial.setting == tuning.best.setting,
            "is_recommended": trial.setting == tuning.recommended.setting,
        }
        for images, trial in marked
    ]
    data = {
        "images": dict(zip(("choosing", "held_out"), tuning.image_counts, strict=True)),
        "trials": list(map(_of_trial, tuning.trials)),
        "best": _of_trial(tuning.best),
        "recommended": _of_trial(tuning.recommended),
        "warnings": tuning.warnings,
    }
    if tuning.held_out and tuning.default_held_out and (gain := tuning.gain):
        both = [tuning.default_held_out, tuning.held_out]
        verdict = "is more than chance" if gain.significant else "could be chance"
        footnote = (
            f"Against the default, AP changes by {in_words(gain, gain.confidence)}, which "
            f"{verdict}."
        )
        if both[0].setting == both[1].setting:
            both, footnote = both[:1], "That is the default."
        blocks.append(sheet(f"On the {others} held out:", both, footnote))
        data |= {
            "held_out": _of_trial(tuning.held_out),
            "default_held_out": _of_trial(tuning.default_held_out),
            "gain": of_difference(gain),
        }
    else:
        blocks.append("No objects were held out, so the best setting's metrics are too high.")
    return Document(blocks, records, data)
