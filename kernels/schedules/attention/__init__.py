"""Attention: a chain of two products with a softmax between them, whose rows may be of any length."""

from .schedule import Attention
from .structure import attention_products

__all__ = ["Attention", "attention_products"]
