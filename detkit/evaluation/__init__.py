"""Match detections to ground truth, and score them."""

from detkit.evaluation.curves import Curve
from detkit.evaluation.evaluate import evaluate
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.result import Matching, Result

__all__ = ["Curve", "Matching", "Protocol", "Result", "evaluate"]
