"""The headers that people and tools give to each role, in English, Portuguese, Spanish, French
and German.
"""

import re
import unicodedata
from functools import lru_cache

# For each role, tiers of words, from the surest. "id" and the like are taken off a header first.
_WORDS = {
    "user": (
        "user uid",
        "users usuario utilizador utilisateur benutzer nutzer customer cust client cliente kunde "
        "member reviewer rater listener reader viewer visitor person account profile respondent "
        "participant student aluno avaliador",
        "username u",
    ),
    "item": (
        "item iid",
        "items movie film filme pelicula song musica cancion chanson track book livro libro livre "
        "isbn product produto producto produit produkt asin sku article artikel articulo anime "
        "game recipe joke business video",
        "artist title titulo titre i",
    ),
    "rating": (
        "rating",
        "ratings rui nota avaliacao note bewertung calificacion valoracion puntuacion stars star "
        "estrelas starrating userrating bookrating truerating actualrating actual ytrue truth",
        "score overall rate grade vote value label target r y",
    ),
    "prediction": (
        "prediction",
        "predictions pred predicted predictedrating predrating ratingpred est estimate ypred yhat "
        "previsao predicao prediccion prevision vorhersage",
        "score",
    ),
    "timestamp": (
        "timestamp",
        "datetime ratedat unixtime unixreviewtime ts tstamp datahora horodatage zeitstempel",
        "updatedat",
        "createdat date data fecha datum ratingdate reviewdate",
        "time",
    ),
    "name": (
        "name",
        "title nome titulo nom titre nombre titel itemname",
        "movietitle booktitle songtitle songname trackname productname",
        "song musica track movie film filme book livro product produto",
    ),
    "tags": (
        "tags",
        "tag etiquetas",
        "genres genre generos genero",
        "categories category categorias categoria keywords",
    ),
}
_TIERS = {
    role: {word: tier for tier, words in enumerate(tiers) for word in words.split()}
    for role, tiers in _WORDS.items()
}
_ID_WORDS = {"id", "ids", "idx", "code", "codigo", "cod", "no", "nr", "number", "key"}
_SUMMARIES = "total totals totais grandtotal sum soma mean average avg media moyenne count"
_FILLERS = {"do", "da", "de", "del", "du", "of"}


def rank(header: str, role: str, *, alone: bool = False) -> float | None:
    """How surely a header names a role: 0 is the surest, and None is not at all.

    Where a table has one kind of id `alone`, a header such as `id` is enough.
    """
    word, says_id = _stem(header)
    if alone and says_id and not word and role in ("user", "item"):
        return 1.5
    tier = _TIERS[role].get(word)
    if role in ("user", "item"):
        # `song_id` is a surer id than `song`, which may be a name.
        return tier if not tier else 2 * tier - says_id
    return None if says_id and role != "tags" else tier


def is_known(header: str) -> bool:
    """Whether it names any role. One letter could as well be a value."""
    return is_bare_id(header) or (
        len(header) > 1 and any(rank(header, role) is not None for role in _TIERS)
    )


def is_bare_id(header: str) -> bool:
    return _stem(header) == ("", True)


def is_summary(label: str) -> bool:
    """Whether it heads a row or column that sums the others up."""
    return _stem(label)[0] in _SUMMARIES.split()


@lru_cache(maxsize=4096)
def _stem(header: str) -> tuple[str, bool]:
    """`ID do Usuário`, `usuarioId` and `usuario_id:token` all give ("usuario", True).

    What follows a slash is dropped: a corner such as `user/item` names the rows first.
    """
    plain = unicodedata.normalize("NFKD", header[:100])
    plain = re.sub(r"[\u0300-\u036f]|[(\[/\\].*|:\w+$", "", plain)
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower())
    stem = "".join(word for word in words if word not in _ID_WORDS | _FILLERS)
    for bare in (stem.removesuffix("id"), stem.removeprefix("id")):
        if bare != stem and (bare in _TIERS["user"] or bare in _TIERS["item"]) and len(bare) > 1:
            return bare, True
    return stem, not _ID_WORDS.isdisjoint(words)
