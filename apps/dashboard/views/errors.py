from django.http import HttpRequest, HttpResponse
from django.shortcuts import render


def error_page(request: HttpRequest, *, status: int, message: str) -> HttpResponse:
    headings = {403: "Not allowed", 404: "Not found"}
    context = {"heading": headings.get(status, "That did not work"), "message": message}
    return render(request, "dashboard/error.html", context, status=status)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "The form has expired or came from another site. Go back, reload and try again."
    return error_page(request, status=403, message=message)


def not_found(request: HttpRequest) -> HttpResponse:
    return error_page(request, status=404, message="There is no page at this address.")
