# The public names. Type checkers read this file, and so does `__init__.py`.

from detkit import compat as compat
from detkit import heads as heads
from detkit import plots as plots
from detkit._core.counts import Counts as Counts
from detkit._core.curves import Curve as Curve
from detkit._core.errors import DetkitWarning as DetkitWarning
from detkit._core.errors import InputError as InputError
from detkit._core.threads import get_num_threads as get_num_threads
from detkit._core.threads import set_num_threads as set_num_threads
from detkit._warmup.rehearsals import warmup as warmup
from detkit.analysis.agreement import Agreement as Agreement
from detkit.analysis.agreement import agreement as agreement
from detkit.analysis.bootstrap import confidence_interval as confidence_interval
from detkit.analysis.comparison import Comparison as Comparison
from detkit.analysis.comparison import compare as compare
from detkit.analysis.comparison import compare_results as compare_results
from detkit.analysis.confusion import DetectionConfusion as DetectionConfusion
from detkit.analysis.confusion import detection_confusion as detection_confusion
from detkit.analysis.confusion import worst_images as worst_images
from detkit.analysis.errors import ErrorBreakdown as ErrorBreakdown
from detkit.analysis.errors import error_breakdown as error_breakdown
from detkit.analysis.gate import Gate as Gate
from detkit.analysis.thresholds import Thresholds as Thresholds
from detkit.analysis.thresholds import choose_thresholds as choose_thresholds
from detkit.analysis.tuning import Tuning as Tuning
from detkit.analysis.tuning import tune_nms as tune_nms
from detkit.classification.counting import confusion_matrix as confusion_matrix
from detkit.classification.folders import evaluate_label_maps as evaluate_label_maps
from detkit.classification.matrix import ConfusionMatrix as ConfusionMatrix
from detkit.classification.probabilities import (
    accuracy_against_coverage as accuracy_against_coverage,
)
from detkit.classification.roc import Roc as Roc
from detkit.classification.roc import roc as roc
from detkit.evaluation.evaluate import evaluate as evaluate
from detkit.evaluation.protocols import Protocol as Protocol
from detkit.evaluation.result import Matching as Matching
from detkit.evaluation.result import Result as Result
from detkit.evaluation.streaming.evaluator import Evaluator as Evaluator
from detkit.evaluation.streaming.shards import evaluate_shards as evaluate_shards
from detkit.formats.label_maps.images import read_label_map as read_label_map
from detkit.formats.read import read_detections as read_detections
from detkit.formats.read import read_truth as read_truth
from detkit.formats.write import write_detections as write_detections
from detkit.formats.write import write_truth as write_truth
from detkit.geometry.boxes import convert_boxes as convert_boxes
from detkit.geometry.iou import box_iou as box_iou
from detkit.geometry.iou import mask_iou as mask_iou
from detkit.geometry.iou import rotated_iou as rotated_iou
from detkit.geometry.masks import Masks as Masks
from detkit.geometry.nms import diou_nms as diou_nms
from detkit.geometry.nms import mask_nms as mask_nms
from detkit.geometry.nms import nms as nms
from detkit.geometry.nms import rotated_nms as rotated_nms
from detkit.geometry.nms import soft_nms as soft_nms
from detkit.geometry.polygons import to_polygons as to_polygons
from detkit.geometry.polygons import to_rotated_boxes as to_rotated_boxes
from detkit.postprocessing.fusion import fuse_boxes as fuse_boxes
from detkit.postprocessing.pipeline import decode as decode
from detkit.postprocessing.pipeline import postprocess as postprocess
from detkit.postprocessing.resize import Resize as Resize
from detkit.postprocessing.tiling.tiles import detect_tiled as detect_tiled
from detkit.postprocessing.tiling.tiles import merge_tiles as merge_tiles
from detkit.postprocessing.tiling.windows import sliding_windows as sliding_windows
from detkit.report.page import write_report as write_report
from detkit.report.pictures import draw_detections as draw_detections
from detkit.report.pictures import draw_errors as draw_errors
from detkit.report.summaries import export as export
from detkit.report.summaries import summary as summary
from detkit.tables.detections import Detections as Detections
from detkit.tables.truth import GroundTruth as GroundTruth
from detkit.training.anchors import fit_anchors as fit_anchors
from detkit.training.targets import encode_targets as encode_targets
from detkit.training.targets import localization_loss as localization_loss

__version__: str
