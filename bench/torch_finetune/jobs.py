"""Three jobs, as their users write them. Each imports only its own framework."""

import itertools
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from . import data
from .by_hand import DEVICE, Config, switch


class Run(NamedTuple):
    steps: int
    is_tuned: bool
    config: Config | None  # by hand
    on_step: Callable[[float], bool]  # is given the loss; False stops the run


Result = dict[str, Any] | None


def distilgpt2(run: Run) -> Result:
    """In transformers.Trainer: 4 texts of 128 tokens."""
    import transformers

    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    switch(model, model.transformer.h, run.config)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = tokenizer([text + tokenizer.eos_token for text, _ in data.sayings()])["input_ids"]
    tokens = torch.tensor(list(itertools.chain(*texts)))
    rows = [{"input_ids": row, "labels": row} for row in tokens.split(128)[:-1]]

    class Report(transformers.TrainerCallback):
        def on_log(self, args: Any, state: Any, control: Any, **named: Any) -> None:
            if "loss" in named["logs"] and not run.on_step(named["logs"]["loss"]):
                control.should_training_stop = True

    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=4,
            max_steps=run.steps,
            lr_scheduler_type="constant_with_warmup",
            warmup_steps=10,
            logging_steps=1,
            save_strategy="no",
            disable_tqdm=True,
            dataloader_pin_memory=DEVICE == "cuda",
        )
        trainer = transformers.Trainer(model, settings, train_dataset=rows, callbacks=[Report()])
        trainer.remove_callback(transformers.PrinterCallback)
        tuning = None
        if run.is_tuned:
            import autotune.transformers

            tuning = autotune.transformers.attach(trainer)
        trainer.train()
    return tuning.result if tuning else None


def resnet18(run: Run) -> Result:
    """In Lightning: 64 images, enlarged to 64 x 64."""
    import lightning
    import timm

    class Classifier(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.network: Any = timm.create_model("resnet18.a1_in1k", True, num_classes=10)

        def training_step(self, batch: Any) -> torch.Tensor:
            images = functional.interpolate(batch[0] / 127.5 - 1, 64, mode="bilinear")
            loss = functional.cross_entropy(self.network(images.repeat(1, 3, 1, 1)), batch[1])
            self.log("loss", loss)
            return loss

        def configure_optimizers(self) -> Any:
            return torch.optim.AdamW(self.parameters(), 3e-4)

        def on_train_batch_end(self, outputs: Any, *_: Any) -> None:
            self.trainer.should_stop = not run.on_step(float(outputs["loss"]))

    module = Classifier()
    stages = (getattr(module.network, f"layer{n}") for n in range(1, 5))
    switch(module.network, itertools.chain(*stages), run.config)
    tuning = None
    if run.is_tuned:
        import autotune.lightning

        tuning = autotune.lightning.Tune()
    lightning.Trainer(
        max_steps=run.steps,
        devices=1,
        callbacks=[tuning] if tuning else [],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(module, torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*data.clothes()), 64))
    return tuning.result if tuning else None


def bert(run: Run) -> Result:
    """In a plain loop: 8 sayings, padded to the longest and cut at 96 tokens."""
    import transformers

    name = "google-bert/bert-base-uncased"
    model: Any = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=len(data.TOPICS)
    )
    switch(model.to(DEVICE).train(), model.bert.encoder.layer, run.config)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    groups: list[dict[str, Any]] = [
        {"params": [p for p in model.parameters() if p.dim() > 1]},
        {"params": [p for p in model.parameters() if p.dim() <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, 3e-5)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=10)

    def train_step(batch: Any) -> Any:
        loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        return loss.detach()

    step: Any = train_step
    if run.is_tuned:
        from autotune.torch import tune

        step = tune(train_step, model, optimizer, state=[scheduler], steps=run.steps)
    sayings = itertools.cycle(data.sayings())
    for _ in range(run.steps):
        texts, topics = zip(*itertools.islice(sayings, 8), strict=True)
        batch = tokenizer(
            list(texts), padding=True, truncation=True, max_length=96, return_tensors="pt"
        )
        batch["labels"] = torch.tensor(topics)
        if not run.on_step(float(step(batch.to(DEVICE)))):
            break
    if run.is_tuned:
        step.close()
    return step.result if run.is_tuned else None


JOBS = {job.__name__: job for job in (distilgpt2, resnet18, bert)}
