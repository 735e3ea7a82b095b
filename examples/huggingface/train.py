"""Fine-tune DistilGPT2 with Hugging Face's Trainer, on four ranks.

    heddle run -n 2 --procs 2 --runtime pytorch --retries 1 -- python train.py

Kill a rank: all four start again, and go on from the last checkpoint. Only the folder for checkpoints comes from
Heddle. Python must have torch, transformers and accelerate.
"""

import os
from pathlib import Path
from typing import Any, Optional

from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

MODEL = "distilbert/distilgpt2"
OUTPUT = Path(os.environ["HEDDLE_OUTPUT_DIR"])
SUMS = [f"{a} plus {b} is {a + b}." for a in range(16) for b in range(16)]


class MarkCheckpoints(TrainerCallback):
    """A rank may die while a checkpoint is being written, so each is marked once every rank has finished it."""

    def on_save(self, args: TrainingArguments, state: Any, *_: Any, **__: Any) -> None:
        args.distributed_state.wait_for_everyone()
        if state.is_world_process_zero:
            (OUTPUT / f"checkpoint-{state.global_step}" / "complete").touch()
            print(f"saved step {state.global_step}")


def last_checkpoint() -> Optional[str]:
    complete = [mark.parent for mark in OUTPUT.glob("checkpoint-*/complete")]
    return str(max(complete, key=lambda folder: int(folder.name.split("-")[1]))) if complete else None


def main() -> None:
    print(f"process {os.getpid()}")
    arguments = TrainingArguments(
        output_dir=str(OUTPUT),
        max_steps=12,
        save_steps=4,
        save_total_limit=2,
        logging_steps=2,
        per_device_train_batch_size=2,
        disable_tqdm=True,
    )
    with arguments.main_process_first():  # The others then find the download in the cache.
        tokenizer = AutoTokenizer.from_pretrained(MODEL)
        model = AutoModelForCausalLM.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    trainer = Trainer(
        model=model,
        args=arguments,
        train_dataset=[tokenizer(text) for text in SUMS],
        data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
        callbacks=[MarkCheckpoints()],
    )
    checkpoint = last_checkpoint()
    if checkpoint:
        print(f"resuming from {checkpoint}")
    trainer.train(resume_from_checkpoint=checkpoint)
    trainer.save_model(str(OUTPUT / "final"))
    print(f"finished step {trainer.state.global_step} on {arguments.world_size} ranks")


if __name__ == "__main__":
    main()
