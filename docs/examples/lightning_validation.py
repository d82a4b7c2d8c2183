"""Validate under Lightning on two processes, and get the AP that one process would."""

from typing import Any

import lightning
import torch
from torch.utils.data import DataLoader

import detkit
from detkit.compat.torchmetrics import MeanAveragePrecision


class Validation(lightning.LightningModule):
    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.detector, self.evaluator = detector, detkit.Evaluator()
        self.drop_in = MeanAveragePrecision()  # only to compare

    def validation_step(self, batch: Any) -> None:
        images, targets = batch
        outputs = self.detector(images)
        self.evaluator.update(targets, outputs)  # by its "image_id", a repeated image counts once
        self.drop_in.update(outputs, targets)

    def on_validation_epoch_end(self) -> None:
        ap = self.evaluator.gather().compute().metrics["AP"]  # the same on every process
        padded_ap = self.drop_in.compute()["map"].item()
        self.log("AP", ap, sync_dist=True)
        self.print(f"AP {ap!r}, or {padded_ap!r} with the sampler's padding")
        self.evaluator.reset()
        self.drop_in.reset()


def sample(image_id: int) -> tuple[Any, dict[str, Any]]:
    """In place of a data set: four objects, and an "image" that holds what a detector would see."""
    generator = torch.Generator().manual_seed(image_id)
    corners = torch.rand(4, 2, generator=generator) * 200
    boxes = torch.cat([corners, corners + 50], dim=1)
    image = torch.rand(4, 5, generator=generator)
    image[:, :4] = boxes + (image[:, :4] - 0.5) * 16
    return image, {"boxes": boxes, "labels": torch.arange(4) % 2, "image_id": image_id}


def detect(images: Any) -> list[dict[str, Any]]:
    return [
        {"boxes": image[:, :4], "scores": image[:, 4], "labels": torch.arange(4) % 2}
        for image in images
    ]


def collate(samples: list[Any]) -> tuple[Any, ...]:
    return tuple(zip(*samples, strict=True))


if __name__ == "__main__":
    loader = DataLoader(
        [sample(image_id) for image_id in range(7)], batch_size=2, collate_fn=collate
    )
    # "ddp" works too, but starts more slowly.
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp_fork", logger=False, enable_progress_bar=False
    )
    trainer.validate(Validation(detect), loader, verbose=False)
