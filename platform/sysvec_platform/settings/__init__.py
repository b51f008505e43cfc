# ruff: noqa: F403, I001
from sysvec_platform.settings.base import *
from sysvec_platform.settings.observability import *
from sysvec_platform.settings.dashboard import *
