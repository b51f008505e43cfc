from django import forms
from django.forms.renderers import DjangoTemplates


class Renderer(DjangoTemplates):
    field_template_name = "dashboard/parts/field.html"


class Form(forms.Form):
    default_renderer = Renderer()
