"""Rewards and sensor models from snippets: one objective and gradient, with variants."""
