"""A plain async view: Django REST framework has no async views, so it cannot relay a stream."""

from django.http import HttpRequest, HttpResponseBase
from django.views.decorators.csrf import csrf_exempt

from apps.accounts.keys import authenticate_header
from apps.chat import gateway
from apps.chat.database import in_database
from apps.common.errors import MethodNotAllowed, as_service_error


@csrf_exempt
async def completions(request: HttpRequest) -> HttpResponseBase:
    def admit() -> gateway.Admitted:
        actor = authenticate_header(request.headers.get("Authorization"))
        if request.method != "POST":
            raise MethodNotAllowed("This route takes POST.", headers={"Allow": "POST"})
        return gateway.admit(actor=actor, body=request.body)

    try:
        return await gateway.answer(await in_database(admit))
    except Exception as error:
        return as_service_error(error).response()
