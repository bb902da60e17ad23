"""Learners made for compression: a model of the prior rows, and a kernel model that grows with each pick."""

from riskcert.learners.kernel.learner import BlendLearner, ImageKernelLearner, KernelLearner

__all__ = ["BlendLearner", "ImageKernelLearner", "KernelLearner"]
