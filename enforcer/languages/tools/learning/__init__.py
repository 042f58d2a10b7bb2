"""Learns a model's way to call tools, by rendering probe calls through its chat template and comparing the texts."""
