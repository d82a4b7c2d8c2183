"""Match detections to ground truth, and score them."""

from detkit._core.curves import Curve
from detkit.evaluation.evaluate import evaluate
from detkit.evaluation.evaluator import Evaluator
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.result import Matching, Result
from detkit.evaluation.shards import evaluate_shards

__all__ = ["Curve", "Evaluator", "Matching", "Protocol", "Result", "evaluate", "evaluate_shards"]
