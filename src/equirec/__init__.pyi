from .assignment.assign import Assignment as Assignment
from .assignment.assign import assign as assign
from .data.dataset import Dataset as Dataset
from .data.sample import sample as sample
from .errors import EquirecError as EquirecError
from .errors import InputError as InputError
from .model.adjust import Adjuster as Adjuster
from .model.adjust import adjust as adjust
from .model.audit import audit as audit
from .model.fair import FairRecommender as FairRecommender
from .model.inspect import inspect as inspect
from .model.top_n.audit import audit_lists as audit_lists
from .reading.loading import load as load
from .recommenders.als import ALS as ALS
from .recommenders.baseline import Baseline as Baseline
from .recommenders.bayes import Bayes as Bayes
from .recommenders.book.cascade import Cascade as Cascade
from .recommenders.book.collaborative import Collaborative as Collaborative
from .recommenders.book.content import Content as Content
from .recommenders.book.mixed import Mixed as Mixed
from .recommenders.book.weighted import Weighted as Weighted
from .report.result import Report as Report
from .serving.view import Suggestion as Suggestion
from .serving.view import UserView as UserView
from .study.reproduction import reproduce as reproduce

__version__: str
