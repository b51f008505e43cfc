"""Settings for webhooks, the dashboard and the operators' admin."""

from datetime import timedelta
from urllib.parse import urlsplit

from sysvec_platform.settings import base
from sysvec_platform.settings.base import EMBEDDED, env
from sysvec_platform.settings.environment import public_url

WEBHOOK_ALLOWED_HOSTS = env.list("SYSVEC_WEBHOOK_ALLOWED_HOSTS", default=[])

# Where people reach the service. Empty means the address that each request came to.
PUBLIC_URL = public_url()

base.INSTALLED_APPS += [
    "apps.webhooks",
    "apps.dashboard",
    "unfold.apps.BasicAppConfig",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
]
base.MIDDLEWARE += ["apps.dashboard.middleware.browser_middleware"]
# These checks look in MIDDLEWARE for what browser_middleware runs.
SILENCED_SYSTEM_CHECKS = ["admin.E408", "admin.E409", "admin.E410", "axes.W002"]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

# Static files are served from the installed packages, so there is nothing to collect.
STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True
SERVESTATIC_MAX_AGE = 300
SERVESTATIC_ALLOW_ALL_ORIGINS = False

# Signing in

LOGIN_URL = LOGOUT_REDIRECT_URL = "dashboard:sign_in"
LOGIN_REDIRECT_URL = "dashboard:home"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword", "UserAttributeSimilarity")
]

AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_CALLABLE = "apps.dashboard.access.attempted_email"
AXES_LOCKOUT_TEMPLATE = "dashboard/account/locked_out.html"
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = False
AXES_VERBOSE = False

# Browsers share cookies between the ports of a host, so the names are our own.
SESSION_COOKIE_NAME = "sysvec_session"
CSRF_COOKIE_NAME = "sysvec_csrf"
CSRF_COOKIE_HTTPONLY = True
CSRF_FAILURE_VIEW = "apps.dashboard.views.errors.csrf_failure"
_public = urlsplit(PUBLIC_URL)
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = (
    _public.scheme == "https" if PUBLIC_URL else not EMBEDDED
)

UNFOLD = {
    "SITE_TITLE": "SysVec operators",
    "SITE_HEADER": "SysVec operators",
    "SITE_URL": "/",
    "SITE_ICON": f"{STATIC_URL}dashboard/logo.svg",
    "SITE_FAVICONS": [{"rel": "icon", "href": f"{STATIC_URL}dashboard/logo.svg"}],
    "DASHBOARD_CALLBACK": "apps.dashboard.operators.overview.add_overview",
    "SIDEBAR": {"navigation": "apps.dashboard.operators.overview.navigation"},
    "COLORS": {
        "primary": {
            "50": "#eef2ff",
            "100": "#e0e7ff",
            "200": "#c7d2fe",
            "300": "#a5b4fc",
            "400": "#818cf8",
            "500": "#6366f1",
            "600": "#4f46e5",
            "700": "#4338ca",
            "800": "#3730a3",
            "900": "#312e81",
            "950": "#1e1b4b",
        }
    },
}
