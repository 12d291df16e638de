from .display import to_html as to_html
from .graph.plot import plot_graph as plot_graph
from .plots import plot_answers as plot_answers
from .plots import plot_beta as plot_beta
from .plots import plot_bounds as plot_bounds
from .plots import plot_fit as plot_fit
from .plots import plot_risk as plot_risk
from .report import write_report as write_report
