from typing import Any

from django.core.management.base import BaseCommand, CommandError

from apps.common.errors import ServiceError
from gpu_worker.protocol.errors import WorkerError
from gpu_worker.store import StoreUnavailable


class ServiceCommand(BaseCommand):
    """Shows a service's refusal as one line, without a traceback."""

    requires_system_checks = []

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except (ServiceError, StoreUnavailable, WorkerError) as error:
            raise CommandError(str(error)) from None
