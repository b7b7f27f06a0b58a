import tempfile

import torch
import transformers

FRAMEWORK = "torch"
CAUSE = "The optimizer has only the classifier, but nothing was frozen."


def make(cured):
    torch.set_num_threads(1)
    config = transformers.DistilBertConfig(
        vocab_size=300, dim=128, n_layers=2, n_heads=4, hidden_dim=512
    )
    model = transformers.DistilBertForSequenceClassification(config)
    model.distilbert.requires_grad_(not cured)
    top = [*model.pre_classifier.parameters(), *model.classifier.parameters()]
    optimizer = torch.optim.AdamW(top)  # guilty
    rows = [{"input_ids": torch.randint(1, 300, (48,)), "labels": i % 2} for i in range(512)]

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
        trainer = transformers.Trainer(
            model, options, train_dataset=rows, optimizers=(optimizer, None)
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()  # guilty

    return train
