import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "sysvec_platform.settings")
# Django's checks import every view, which a worker never needs.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

app = Celery("sysvec")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()
