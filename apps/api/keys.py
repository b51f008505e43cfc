from django.http import HttpResponse
from django.urls import path

from apps.accounts.keys import NewKey, create_key, get_key, list_keys, revoke_key
from apps.api import schemas
from apps.api.base import ApiView, operation, reply
from apps.api.paging import PageQuery


class Keys(ApiView):
    @operation("List keys", query=PageQuery, responses={200: schemas.KeyList})
    def get(self, query: PageQuery) -> schemas.KeyList:
        return schemas.KeyList.of(list_keys(actor=self.actor), query)

    @operation("Create a key", body=NewKey, responses={201: schemas.CreatedKey})
    def post(self, body: NewKey) -> HttpResponse:
        key, secret = create_key(actor=self.actor, data=body)
        shown = schemas.CreatedKey.model_validate(key)
        shown.secret = secret
        return reply(shown, 201)


class OneKey(ApiView):
    @operation("Read a key", responses={200: schemas.Key})
    def get(self, key_id: str) -> schemas.Key:
        return schemas.Key.model_validate(get_key(actor=self.actor, key_id=key_id))

    @operation("Revoke a key", responses={200: schemas.Key})
    def delete(self, key_id: str) -> schemas.Key:
        return schemas.Key.model_validate(revoke_key(actor=self.actor, key_id=key_id))


urlpatterns = [
    path("v1/keys", Keys.as_view()),
    path("v1/keys/<id:key_id>", OneKey.as_view()),
]
