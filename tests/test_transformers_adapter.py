"""The generation loop on transformers: SmolLM2, and batches of tiny random models."""

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import enforcer_transformers
from adapter_cases import AdapterCases, Host
from enforcer import Regex
from enforcer.generation import Prompt, Read
from enforcer_transformers._loading import adapt
from test_transformers_drafts import CONFIGS, SCHEMA, tiny, tokenizer  # noqa: F401


class TestTransformers(AdapterCases):
    @pytest.fixture(scope="class")
    @classmethod
    def host(cls, smol_tokenizer):
        model = transformers.AutoModelForCausalLM.from_pretrained(smol_tokenizer.name_or_path, dtype=torch.float32)
        arguments = (model, smol_tokenizer)
        return Host(enforcer_transformers, arguments, lambda: adapt(*arguments, None, {}), budget="max_new_tokens")


ROWS = st.lists(
    st.tuples(st.integers(0, 2), st.lists(st.integers(5, 6), max_size=7), st.integers(1, 3)), min_size=1, max_size=3
)


@pytest.mark.parametrize("name", CONFIGS)
@settings(max_examples=25)
@given(passes=st.lists(ROWS, max_size=4))
def test_any_run_of_batches_gives_the_logits_of_plain_passes(tokenizer, name, passes):  # noqa: F811
    model = tiny(tokenizer, name)
    adapter, prompts = adapt(model, tokenizer, None, {}), [Prompt([1, 2, 3] + [4] * size) for size in (0, 2, 7)]
    for rows in passes:
        reads = [Read(prompts[index], output, keep) for index, output, keep in rows]
        for read, found in zip(reads, adapter.read(reads), strict=True):
            expected = model(torch.tensor([read.tokens])).logits[0, -read.keep :].float()
            torch.testing.assert_close(torch.stack([row.values for row in found]), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_batch_of_trees_gives_the_logits_of_plain_passes(tokenizer, name):  # noqa: F811
    model, nodes = tiny(tokenizer, name), [(), (5,), (5, 6), (7,)]
    adapter = adapt(model, tokenizer, None, {})
    for sizes in ((0, 2, 7), (9, 1), (3, 3, 0)):
        roots = [Read(Prompt([1, 2, 3, *range(size + 10, 10, -1)])) for size in sizes]
        model.passes.clear()
        trees = [*map(dict, adapter.read_trees(roots, nodes))]
        assert len(model.passes) == 1 or name == "a sliding window"
        for root, tree in zip(roots, trees, strict=True):
            for node in nodes:
                expected = model(torch.tensor([[*root.tokens, *node]])).logits[0, -1].float()
                torch.testing.assert_close(tree[node].values, expected, atol=1e-4, rtol=0)


def test_a_batch_is_drafted(tokenizer):  # noqa: F811
    model, results = tiny(tokenizer), []
    for draft in (False, True):
        model.passes.clear()
        values = enforcer_transformers.generate(model, tokenizer, ["a", "red and blue", "1 2"], SCHEMA, draft=draft)
        results.append((values, len(model.passes)))
    (plain, steps), (drafted, passes) = results
    assert drafted == plain
    assert passes < 0.8 * steps


@pytest.mark.parametrize("options", [{}, {"do_sample": True}])
def test_no_row_of_logits_leaves_its_device(tokenizer, monkeypatch, options):  # noqa: F811
    for name in ("numpy", "tolist", "cpu"):
        method = getattr(torch.Tensor, name)

        def checked(tensor, *arguments, method=method, **others):
            assert tensor.numel() < len(tokenizer)
            return method(tensor, *arguments, **others)

        monkeypatch.setattr(torch.Tensor, name, checked)
    monkeypatch.setattr("enforcer_torch._apply._suits_kernels", lambda _: False)  # the CPU's kernel reads in place
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # and so does NumPy
    answer = enforcer_transformers.generate(tiny(tokenizer), tokenizer, "a", SCHEMA, details=True, **options)
    assert answer.probabilities.keys() >= {"/name", "/is_known"}


def test_a_seeded_list_does_not_depend_on_its_drafts(tokenizer):  # noqa: F811
    model, results = tiny(tokenizer), []
    for draft in (False, True):
        torch.manual_seed(1)
        results.append(
            enforcer_transformers.generate(model, tokenizer, ["a", "1 2"], SCHEMA, draft=draft, do_sample=True)
        )
    assert results[0] == results[1]


def test_a_model_that_reads_padding_gives_a_list_what_it_gives_each_prompt(tokenizer):  # noqa: F811
    config = transformers.RwkvConfig(vocab_size=len(tokenizer), hidden_size=16, num_hidden_layers=2, eos_token_id=0)
    arguments, prompts = (transformers.RwkvForCausalLM(config).eval(), tokenizer), ["a", "red and blue, and more"]
    alone = [enforcer_transformers.generate(*arguments, prompt, Regex("[a-z]{9}")) for prompt in prompts]
    assert enforcer_transformers.generate(*arguments, prompts, Regex("[a-z]{9}")) == alone
