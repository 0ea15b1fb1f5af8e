"""Every operation on a model, without scikit-learn, whose import outlasts most commands.

The commands use a handle as it is. An estimator is a handle joined to scikit-learn's protocols.
"""
