from django.urls import include, path

urlpatterns = [
    path("", include("apps.chat.urls")),
    path("", include("apps.api.urls")),
    path("", include("apps.dashboard.urls")),
]
