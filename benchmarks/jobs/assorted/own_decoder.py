import torch
import transformers

FRAMEWORK = "torch"
CAUSE = "A decoder runs over the whole prefix for each new token."


def make(cured):
    torch.set_num_threads(1)
    sizes = {"n_layer": 2, "n_head": 4, "n_embd": 128, "vocab_size": 256}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    model, prompt = transformers.GPT2LMHeadModel(config).eval(), torch.randint(256, (2, 160))

    @torch.no_grad()
    def train(steps):
        ids, past = prompt, None
        for _ in range(steps):
            result = model(ids, past_key_values=past, use_cache=cured)  # guilty
            token, past = result.logits[:, -1:].argmax(-1), result.past_key_values
            ids = token if cured else torch.cat([ids, token], 1)  # guilty

    return train
