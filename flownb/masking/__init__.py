"""Hides credentials in whatever is shown: errors, tables, pictures and panels."""

from flownb.masking.errors import fit_to_print, original_of
from flownb.masking.names import is_credential
from flownb.masking.remembered import MAX_SECRETS, remember_credentials_among, remember_secret
from flownb.masking.text import HIDDEN, mask_text
from flownb.masking.values import mask

__all__ = [
    "HIDDEN",
    "MAX_SECRETS",
    "fit_to_print",
    "is_credential",
    "mask",
    "mask_text",
    "original_of",
    "remember_credentials_among",
    "remember_secret",
]
