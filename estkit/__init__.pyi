from . import data as data
from . import export as export
from . import extenders as extenders
from . import gradients as gradients
from . import heads as heads
from . import layers as layers
from . import learning as learning
from . import models as models
from . import moving_average as moving_average
from . import optimizers as optimizers
from . import pipeline as pipeline
from . import schedules as schedules
from . import training as training
from .errors import UsageError as UsageError
from .estimators import DNNClassifier as DNNClassifier
from .estimators import DNNEstimator as DNNEstimator
from .estimators import DNNRegressor as DNNRegressor
from .estimators import RNNClassifier as RNNClassifier
from .estimators import RNNEstimator as RNNEstimator
from .models.dnn import dnn_model_fn as dnn_model_fn
from .models.rnn import rnn_model_fn as rnn_model_fn
from .moving_average import MovingAverageOptimizer as MovingAverageOptimizer
from .predictor import Predictor as Predictor
from .rmsprop_applier import RMSPropApplier as RMSPropApplier
from .tf1 import enable_tf1 as enable_tf1

__version__: str
