from typing import Any

from django.http import HttpRequest
from unfold.admin import ModelAdmin


class OperatorAdmin(ModelAdmin):
    """Read-only unless a subclass says otherwise. The site lets only staff in, and all alike."""

    can_add = can_change = can_delete = False
    list_per_page = 25
    show_full_result_count = False

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.can_add

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.can_change

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.can_delete
