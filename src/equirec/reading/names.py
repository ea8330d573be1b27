"""The headers that people and tools give to each role, in English, Portuguese, Spanish, French
and German.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

# For each role, tiers of words, from the surest. "id" and the like are taken off a header first.
_WORDS = {
    "user": (
        "user uid",
        "users usuario utilizador utilisateur benutzer nutzer customer cust client cliente kunde "
        "kunden member reviewer rater listener reader viewer visitor person account profile "
        "respondent participant student aluno avaliador household buyer shopper subscriber player",
        "username login u",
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
        "score overall rate grade",
        "vote value label target r y",
    ),
    "prediction": (
        "prediction",
        "predictions pred predicted predictedrating predrating ratingpred est estimate ypred yhat "
        "previsao predicao prediccion prevision vorhersage",
        "score",
    ),
    "count": (
        "count",
        "counts plays playcount playcounts listens listencount clicks clickcount quantity qty "
        "weight quantidade cantidad quantite menge anzahl",
        "click clicked purchases purchased views visits frequency",
    ),
    "rank": ("rank", "ranking position pos posicao posicion rang"),
    "score": ("score", "scores", "prediction predictions pred predicted est relevance probability"),
    "timestamp": (
        "timestamp",
        "datetime ratedat unixtime unixreviewtime ts tstamp datahora horodatage zeitstempel "
        "horodateur carimbodata marcatemporal eventtime",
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
_ID_WORDS = {"id", "ids", "idx", "code", "codigo", "cod", "no", "nr", "number", "key", "handle"}
_CONTACTS = "email emailaddress enderecoemail name nome nombre nom fullname yourname response"
_QUESTION_OPENING = re.compile(
    r"(how (many|often|old|long)|what is your|number of|quant[oa]s|com que frequ|qual (é )?"
    r"([oa] )?(seu|sua)|¿?cuánt[oa]s|combien|quel(le)? est votre|wie (viele|oft|alt|lange))",
    re.IGNORECASE,
)
_EVENT = "event|ereignis|evenement|a[ck]tion|accion|acao|behaviou?r|interaction|activity|vorgang"
_TYPE = re.compile(
    rf"(type?d?|tipo|user)?({_EVENT}|verb|feedback|reaction)[os]?(type?|name|s?art)?"
    r"|(order|financial|transaction|bestell)?(type?|tipo|kind|status|statut|estado|etat)"
)
_FILLERS = {"do", "da", "de", "del", "du", "of"}


def _among(words: str, *, in_part: bool = False) -> Callable[[str], bool]:
    """A test of whether a header, or any part of it, is one of these words."""
    known = set(words.split())
    return lambda header: not known.isdisjoint(_parts(header) if in_part else _stem(header)[:1])


is_summary = _among(
    "total totals totais grandtotal totalresult totalgeral totalgeneral gesamt gesamtergebnis all "
    "sum soma summe mean average avg media moyenne count"
)
is_personal = _among(
    "age idade edad alter gender sex sexo sexe geschlecht occupation profissao profession race "
    "ethnicity education income zip zipcode postcode birthyear yearbirth agegroup faixaetaria "
    "escolaridade renda semester semestre yearstudy yearseducation householdsize numberchildren"
)
# A row's own number or time, which is no user and no item.
is_of_a_row = _among(
    "review rating order transaction session event interaction basket invoice row index year "
    "month week day hour price"
)
# Qualtrics records these about every response.
is_of_a_form = _among(
    "startdate status progress duration finished locationlatitude locationlongitude"
)
is_money = _among("price preis precio preco prix amount total subtotal revenue cost", in_part=True)
# Where or how an event took place, and not what happened.
is_context = _among(
    "country land pais pays city region state device platform browser os channel source medium "
    "campaign referrer page note notes comment currency payment shipping store size color colour "
    "category brand language locale weekday segment variant placement gender sex",
    in_part=True,
)


def name_tier(header: str, role: str, *, alone: bool = False) -> float | None:
    """How surely a header names a role: 0 is the surest, and None is not at all.

    Where a table has one kind of id `alone`, a header such as `id` is enough.
    """
    word, is_id = _stem(header)
    if alone and is_bare_id(header) and role in ("user", "item"):
        return 1.5
    tier = _TIERS[role].get(word)
    if role == "timestamp" and tier is None and word.endswith("timestamp"):
        return len(_WORDS[role])
    if role in ("user", "item"):
        # `song_id` is a surer id than `song`, which may be a name.
        return tier if not tier else 2 * tier - is_id
    return None if is_id and role != "tags" else tier


def names_role(header: str, *roles: str, tier: float = math.inf, alone: bool = False) -> bool:
    """Whether a header names one of the roles, at least as surely as the words of this tier."""
    for role in roles:
        if (found := name_tier(header, role, alone=alone)) is not None and found <= tier:
            return True
    return False


def mentions(header: str, role: str) -> bool:
    """Whether a part of it names the role, as in `reviewer_email`."""
    return any(names_role(word, role) for word in _parts(header) if len(word) > 2)


def says_type(header: str) -> bool:
    """As `event_name`, `action` and `Financial Status` do."""
    return bool(_TYPE.fullmatch(_stem(header)[0]))


@lru_cache(maxsize=2**15)
def is_known(header: str) -> bool:
    """Whether it names any role. One letter could as well be a value."""
    word = _stem(header)[0]
    roles = (role for role, words in _TIERS.items() if word in words or word.endswith("timestamp"))
    return is_bare_id(header) or (len(header) > 1 and names_role(header, *roles))


def is_bare_id(header: str) -> bool:
    return _stem(header) == ("", True) and header.strip(". ").lower() != "no"


def says_id(header: str) -> bool:
    """As `placeID` and `store_code` do."""
    return _stem(header)[1]


def is_harmless(header: str) -> bool:
    """Whether it says that its column is neither the type nor the time of a row."""
    return any(test(header) for test in (is_context, is_personal, is_money, says_id))


def is_row_number(header: str) -> bool:
    """As pandas calls an index that became a column."""
    return bool(re.fullmatch(r"index|level_0|Unnamed: \d+(\.\d+)?", header))


def question_signs(header: str) -> int:
    """How many of these it has, of which a title seldom has two: a question mark, the small
    letters of a sentence, and an opening such as "How many".
    """
    text = _unnumbered(header)
    words = re.findall(r"[^\W\d]{3,}", text)[1:]
    is_sentence = 2 * sum(map(str.islower, words)) >= len(words) > 0
    return text.rstrip(" *").endswith("?") + is_sentence + bool(_QUESTION_OPENING.match(text))


def opening(header: str) -> str:
    """Its first three words."""
    return " ".join(_unnumbered(header).lower().split()[:3])


def _unnumbered(header: str) -> str:
    return re.sub(r"^Q?\d+[.:)]?\s+", "", header)


def contact_rank(header: str) -> int | None:
    """How well a form's question tells who answered: an e-mail address before a name."""
    word, contacts = _stem(header)[0], _CONTACTS.split()
    return contacts.index(word) if word in contacts else None


def _parts(header: str) -> list[str]:
    """What follows a slash is dropped: a corner such as `user/item` names the rows first."""
    plain = unicodedata.normalize("NFKD", header[:100])
    plain = re.sub(r"[\u0300-\u036f]|[(\[/\\].*|:\w+$", "", plain)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower())


@lru_cache(maxsize=2**15)
def _stem(header: str) -> tuple[str, bool]:
    """`ID do Usuário`, `usuarioId` and `usuario_id:token` all give ("usuario", True)."""
    words = _parts(header)
    stem = "".join(word for word in words if word not in _ID_WORDS | _FILLERS)
    for bare in (stem.removesuffix("id"), stem.removeprefix("id"), re.sub("n(umme)?r$", "", stem)):
        if bare != stem and (bare in _TIERS["user"] or bare in _TIERS["item"]) and len(bare) > 1:
            return bare, True
    return stem, not _ID_WORDS.isdisjoint(words)
