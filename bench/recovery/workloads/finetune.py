"""A Hugging Face Trainer script that resumes from its checkpoint. Its tiny GPT-2 needs no download."""

import sys
import time
from pathlib import Path
from typing import Any

import torch
from devices import ON_GPU, share_gpu
from stamps import Stamps
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainerState, TrainingArguments

FOLDER = Path(sys.argv[1])
# A kill can leave half a checkpoint, so this file names the last whole one.
LATEST = FOLDER / "latest"


class Report(TrainerCallback):
    def __init__(self) -> None:
        self.stamps = Stamps(str(FOLDER))

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.stamps.step(state.global_step)
        time.sleep(0.1)

    def on_save(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        torch.distributed.barrier()
        if state.is_world_process_zero:
            unfinished = LATEST.with_suffix(".new")
            unfinished.write_text(str(FOLDER / f"checkpoint-{state.global_step}"))
            unfinished.replace(LATEST)


def main() -> None:
    share_gpu()
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=256, n_positions=32, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    texts = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(256, (64, 32))]
    arguments = TrainingArguments(
        output_dir=str(FOLDER),
        use_cpu=not ON_GPU,
        max_steps=10**6,
        per_device_train_batch_size=2,
        logging_steps=10,
        save_steps=10,
        save_total_limit=3,
        ddp_find_unused_parameters=False,
        report_to="none",
    )
    trainer = Trainer(model=GPT2LMHeadModel(config), args=arguments, train_dataset=texts, callbacks=[Report()])
    trainer.train(resume_from_checkpoint=LATEST.read_text() if LATEST.exists() else None)


if __name__ == "__main__":
    main()
