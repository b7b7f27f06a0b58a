import tempfile

import torch
import transformers

FRAMEWORK = "torch"
CAUSE = "Prompts of at most 24 tokens are padded on the left to 96."


def make(cured):
    torch.set_num_threads(1)
    config = transformers.GPT2Config(
        vocab_size=300, n_embd=64, n_layer=2, n_head=4, pad_token_id=0, attn_pdrop=0
    )
    model, rows = transformers.GPT2ForSequenceClassification(config), []
    width = 24 if cured else 96  # guilty
    for i in range(512):
        ids = torch.nn.functional.pad(
            torch.randint(1, 300, (12 + i % 13,)), (width - 12 - i % 13, 0)
        )
        rows.append({"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": i % 2})

    def train(n):
        options = transformers.TrainingArguments(
            tempfile.gettempdir(),
            max_steps=n,
            per_device_train_batch_size=12,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            report_to=[],
        )
        trainer = transformers.Trainer(model, options, train_dataset=rows)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()  # guilty

    return train
