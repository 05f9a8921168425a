from .analysis import Analysis as Analysis
from .analysis import analyse as analyse
from .drawing import charts as charts
from .page import write as write
