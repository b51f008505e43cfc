"""Path converters. They admit only what could exist, so no stray text reaches a query."""

from django.urls import register_converter
from django.urls.converters import IntConverter, StringConverter

from apps.common.ids import ID_PATTERN
from apps.common.inputs import NAME_PATTERN


class Name(StringConverter):
    regex = NAME_PATTERN


class Id(StringConverter):
    regex = ID_PATTERN


class Number(IntConverter):
    regex = "[0-9]{1,9}"


register_converter(Name, "name")
register_converter(Id, "id")
register_converter(Number, "number")
