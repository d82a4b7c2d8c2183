"""AP in the logs of a Hugging Face Trainer. The model is a tiny DETR with random weights."""

import tempfile

import numpy as np
import torch
import transformers

import detkit


class DetectionTrainer(transformers.Trainer):
    def evaluation_loop(self, *args, metric_key_prefix="eval", **kwargs):
        names = self.model.config.id2label
        self.evaluator = detkit.Evaluator(class_names=names)
        output = super().evaluation_loop(*args, metric_key_prefix=metric_key_prefix, **kwargs)
        result = self.evaluator.gather().compute()
        output.metrics.update(result.to_dict(f"{metric_key_prefix}_", per_class=["AP"]))
        return output

    @torch.no_grad()
    def prediction_step(self, model, inputs, *args, **kwargs):
        batch = self._prepare_inputs(inputs)
        outputs = model(**batch)
        self.evaluator.update(batch, outputs)  # post-process them first if the images are padded
        return outputs.loss, None, None


# The rest stands in for your own model and data.
PROCESSOR = transformers.DetrImageProcessor(size={"height": 64, "width": 64})


def tiny_detr():
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone,
        id2label={0: "red", 1: "green"},
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        num_queries=5,
    )
    return transformers.DetrForObjectDetection(config)


def rectangles(count):
    """Pairs of an image with one colored rectangle, and its COCO annotations."""
    rng, samples = np.random.default_rng(0), []
    for image_id in range(count):
        x, y, width, height = rng.integers([10, 10, 55, 45], [35, 25, 70, 55]).tolist()
        image, label = np.zeros((96, 128, 3), np.uint8), image_id % 2
        image[y : y + height, x : x + width, label] = 255
        record = {"category_id": label, "bbox": [x, y, width, height], "area": width * height}
        samples.append((image, {"image_id": image_id, "annotations": [record]}))
    return samples


def collate(samples):
    images, annotations = map(list, zip(*samples, strict=True))
    return dict(PROCESSOR(images, annotations=annotations, return_tensors="pt"))


def make_trainer(folder):
    transformers.set_seed(0)
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=2,
        learning_rate=1e-3,
        per_device_eval_batch_size=4,
        eval_strategy="epoch",
        save_strategy="no",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        report_to="none",
    )
    samples = rectangles(23)
    return DetectionTrainer(
        tiny_detr(), arguments, collate, train_dataset=samples[:16], eval_dataset=samples[16:]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_trainer(folder).train()
