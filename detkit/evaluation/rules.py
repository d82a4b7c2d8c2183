"""The protocol that the user asked for, with what was left open settled by the data."""

from dataclasses import replace
from typing import Any, NamedTuple

from detkit._core.errors import InputError, option
from detkit.evaluation.protocols import Protocol
from detkit.tables import Detections, GroundTruth


class Rules(NamedTuple):
    stated: Protocol
    is_protocol_stated: bool
    is_iou_type_stated: bool

    @classmethod
    def of(cls, protocol: Protocol | str | None, **changes: Any) -> "Rules":
        stated = Protocol.named(protocol or "coco", **changes)
        has_iou_type = isinstance(protocol, Protocol) or changes.get("iou_type") is not None
        return cls(stated, protocol is not None, has_iou_type or stated.iou_type != "bbox")

    def for_tables(self, truth: GroundTruth, found: Detections) -> Protocol:
        protocol = self.stated
        is_federated = truth.absent_classes is not None and protocol.iou_type != "keypoints"
        if is_federated and not self.is_protocol_stated:
            kept = {"iou_type": protocol.iou_type, "class_agnostic": protocol.class_agnostic}
            protocol = replace(
                Protocol.named("lvis", **kept), dilation_ratio=protocol.dilation_ratio
            )
        if truth.verified_classes is not None and not self.is_protocol_stated:
            protocol = Protocol.named(
                "openimages", iou_type=protocol.iou_type, class_agnostic=protocol.class_agnostic
            )
        if self.is_iou_type_stated or not (truth.has("polygons") and found.has("polygons")):
            return protocol
        if "obb" not in protocol.rulebook.iou_types:
            raise InputError(
                f"both sides have oriented boxes, which {protocol.name} cannot compare. Choose "
                f"another protocol, or their upright boxes with {option('iou_type', 'bbox')}"
            )
        return Protocol.named(protocol, iou_type="obb")
