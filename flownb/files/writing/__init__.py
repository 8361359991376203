"""Writes records to files of any size, in bounded memory."""

from flownb.files.writing.array_writer import JsonArrayWriter
from flownb.files.writing.encoding import encode_json
from flownb.files.writing.ordered_file import OrderedFile
from flownb.files.writing.target import CannotStore

__all__ = ["CannotStore", "JsonArrayWriter", "OrderedFile", "encode_json"]
