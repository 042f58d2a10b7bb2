"""Tiny random vision models with their processors, one for each way of placing an image, and images for them."""

import base64
import io

import numpy as np
import PIL.Image
import PIL.ImageDraw
import tokenizers
import torch
import transformers

# "m-rope" has positions of its own, "bidirectional" lets an image's tokens see each other, "recurrent" cannot take
# tokens back, and "cross-attention" keeps its images out of the sequence. "plain" can be saved and loaded.
KINDS = ("plain", "m-rope", "bidirectional", "recurrent", "cross-attention")
# Like LLaVA's, it shows only content that is a list of parts.
TEMPLATE = (
    "{% for message in messages %}<turn>{{ message.role }}: {% for part in message.content %}"
    "{% if part.type == 'image' %}IMAGE{% else %}{{ part.text }}{% endif %}{% endfor %}<end>{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant: {% endif %}"
)
SMOL, ASK = "HuggingFaceTB/SmolVLM-256M-Instruct", "Give the name of the shop and the total as JSON."
_NAMES = {"image_token": "<image>", "boi_token": "<boi>", "eoi_token": "<eoi>", "video_token": "<video>"}
_IMAGE, _BOI, _EOI, _VIDEO = range(2, 6)
_SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION = {**_SIZES, "image_size": 16, "patch_size": 4, "initializer_range": 0.3}


def picture(seed, size=(32, 24)):
    return PIL.Image.fromarray(np.random.default_rng(seed).integers(0, 256, (3, 3, 3), np.uint8)).resize(size)


def receipt(shop="CORNER BAKERY", total="12.50"):
    image = PIL.Image.new("RGB", (512, 512), "white")
    lines = [shop, "", "Bread      4.00", "Coffee     3.25", "", f"TOTAL   ${total}"]
    PIL.ImageDraw.Draw(image).multiline_text((50, 60), "\n".join(lines), "black", font_size=42, spacing=16)
    return image


def data_url(image):
    image.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def chat(*images, text="What is it?"):
    parts = [{"type": "image", "image": image} for image in images]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


def saved(folder):
    """Write a model that `enforcer_models.load` takes by the name that is returned."""
    for part in tiny_vision():
        part.save_pretrained(folder)
    return str(folder)


def tiny_vision(kind="plain"):
    """A model and its processor."""
    trained = tokenizers.ByteLevelBPETokenizer()
    specials = ["<end>", "<turn>", *_NAMES.values(), "<|image|>", "<|python_tag|>"]
    words = ['{"name": "red", "tags": ["blue"]} user assistant Answer']
    trained.train_from_iterator(words, vocab_size=290, min_frequency=1, special_tokens=specials, show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(trained.to_str()),
        eos_token="<end>",
        bos_token="<turn>",
        pad_token="<end>",
        extra_special_tokens=_NAMES,
        model_input_names=["input_ids", "attention_mask"],
    )
    text = {**_SIZES, "vocab_size": len(tokenizer), "num_key_value_heads": 2, "initializer_range": 0.3}
    text |= {"eos_token_id": 0, "bos_token_id": 1, "pad_token_id": 0}
    config, processor = _MAKERS[kind](tokenizer, text)
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config).double().eval()
    for name, weights in model.named_parameters():
        if "mm_input_projection" in name or name.endswith("attn_gate"):  # zero at first, which hides the images
            torch.nn.init.normal_(weights)
    model.generation_config.eos_token_id = 0
    return model, processor


def _plain(tokenizer, text):
    config = transformers.LlavaConfig(text_config=text, vision_config=_VISION, image_token_index=_IMAGE)
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    options = {"patch_size": 4, "num_additional_image_tokens": 1, "vision_feature_select_strategy": "default"}
    return config, transformers.LlavaProcessor(images, tokenizer, chat_template=_template("<image>"), **options)


class _QwenProcessor(transformers.Qwen2VLProcessor):
    """Without the video processor, which needs torchvision."""

    def __init__(self, image_processor, tokenizer, chat_template):
        self.image_token, self.video_token = "<image>", "<video>"
        self.image_token_id, self.video_token_id = _IMAGE, _VIDEO
        transformers.ProcessorMixin.__init__(self, image_processor, tokenizer, chat_template=chat_template)


def _qwen(kind, tokenizer, text, vision):
    vision |= {"depth": 1, "num_heads": 2, "patch_size": 4, "hidden_size": 32, "initializer_range": 0.3}
    ids = {"image_token_id": _IMAGE, "video_token_id": _VIDEO, "vision_start_token_id": _BOI}
    images = transformers.Qwen2VLImageProcessorPil(patch_size=4, min_pixels=64, max_pixels=4096)
    processor = _QwenProcessor(images, tokenizer, _template("<boi><image><eoi>"))
    return kind(text_config=text, vision_config=vision, **ids), processor


def _m_rope(tokenizer, text):
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    return _qwen(transformers.Qwen2VLConfig, tokenizer, text, {"embed_dim": 16})


def _recurrent(tokenizer, text):
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [1, 1, 0]}
    text |= {"layer_types": ["linear_attention", "full_attention"], "head_dim": 16}
    text |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2}
    vision = {"out_hidden_size": 32, "intermediate_size": 16, "num_position_embeddings": 16}
    return _qwen(transformers.Qwen3_5Config, tokenizer, text | {"linear_num_value_heads": 2}, vision)


def _bidirectional(tokenizer, text):
    text |= {"head_dim": 16, "sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
    ids = {"image_token_index": _IMAGE, "boi_token_index": _BOI, "eoi_token_index": _EOI}
    config = transformers.Gemma3Config(text_config=text, vision_config=_VISION, mm_tokens_per_image=4, **ids)
    config.tie_word_embeddings = False  # or it only repeats its last token
    images = transformers.Gemma3ImageProcessorPil(size={"height": 16, "width": 16})
    return config, transformers.Gemma3Processor(images, tokenizer, _template("<boi>"), image_seq_length=4)


def _cross_attention(tokenizer, text):
    vision = {**_VISION, "attention_heads": 2, "num_global_layers": 1, "intermediate_layers_indices": [0]}
    vision |= {"vision_output_dim": 64}
    text["cross_attention_layers"] = [1]
    config = transformers.MllamaConfig(text_config=text, vision_config=vision, image_token_index=_IMAGE)
    images = transformers.MllamaImageProcessorPil(size={"height": 16, "width": 16})
    return config, transformers.MllamaProcessor(images, tokenizer, _template("<image>"))


def _template(placeholder):
    return TEMPLATE.replace("IMAGE", placeholder)


_MAKERS = dict(zip(KINDS, (_plain, _m_rope, _bidirectional, _recurrent, _cross_attention), strict=True))
