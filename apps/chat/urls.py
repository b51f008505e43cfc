from django.urls import path

from apps.chat import views

urlpatterns = [path("v1/chat/completions", views.completions, name="chat-completions")]
