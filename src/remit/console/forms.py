"""The kinds of field that a page posts."""

from typing import Annotated

from fastapi import Form

Text = Annotated[str, Form()]
Box = Annotated[bool, Form()]
