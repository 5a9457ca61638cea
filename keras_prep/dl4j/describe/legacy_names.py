"""The class names behind the short type tags that DL4J wrote before 1.0.0-beta."""

_TAGS = {
    "activation": "ActivationLayer",
    "autoEncoder": "AutoEncoder",
    "batchNormalization": "BatchNormalization",
    "convolution": "ConvolutionLayer",
    "convolution1d": "Convolution1DLayer",
    "dense": "DenseLayer",
    "dropout": "DropoutLayer",
    "ElementWiseMult": "ElementWiseMultiplicationLayer",
    "embedding": "EmbeddingLayer",
    "GlobalPooling": "GlobalPoolingLayer",
    "gravesBidirectionalLSTM": "GravesBidirectionalLSTM",
    "gravesLSTM": "GravesLSTM",
    "localResponseNormalization": "LocalResponseNormalization",
    "loss": "LossLayer",
    "output": "OutputLayer",
    "rnnoutput": "RnnOutputLayer",
    "subsampling": "SubsamplingLayer",
    "subsampling1d": "Subsampling1DLayer",
    "zeroPadding": "ZeroPaddingLayer",
    "zeroPadding1d": "ZeroPadding1DLayer",
    "binomialSampling": "BinomialSamplingPreProcessor",
    "cnnToFeedForward": "CnnToFeedForwardPreProcessor",
    "cnnToRnn": "CnnToRnnPreProcessor",
    "composableInput": "ComposableInputPreProcessor",
    "feedForwardToCnn": "FeedForwardToCnnPreProcessor",
    "feedForwardToRnn": "FeedForwardToRnnPreProcessor",
    "reshape": "ReshapePreProcessor",
    "rnnToCnn": "RnnToCnnPreProcessor",
    "rnnToFeedForward": "RnnToFeedForwardPreProcessor",
    "unitVariance": "UnitVarianceProcessor",
    "zeroMean": "ZeroMeanPrePreProcessor",
    "zeroMeanAndUnitVariance": "ZeroMeanAndUnitVariancePreProcessor",
}


def class_name(tag: str) -> str:
    return _TAGS.get(tag, tag)
