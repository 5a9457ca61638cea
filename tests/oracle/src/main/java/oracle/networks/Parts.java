package oracle.networks;

import java.util.Locale;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.ScaleVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.recurrent.SimpleRnn;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Short names for the input types and layers that most networks use. */
final class Parts {
    private Parts() {}

    static InputType vector(int size) { return InputType.feedForward(size); }

    static InputType sequence() { return sequence(RNNFormat.NCW); }

    static InputType sequence(RNNFormat format) { return InputType.recurrent(3, 7, format); }

    static InputType image() { return image(CNN2DFormat.NCHW); }

    static InputType image(CNN2DFormat format) { return InputType.convolutional(7, 6, 3, format); }

    static DenseLayer.Builder dense(int units) { return new DenseLayer.Builder().nOut(units); }

    static OutputLayer.Builder softmax(int classes) {
        return output(classes, LossFunction.MCXENT, Activation.SOFTMAX);
    }

    static OutputLayer.Builder linear(int units) { return output(units, LossFunction.MSE, Activation.IDENTITY); }

    static OutputLayer.Builder output(int units, LossFunction loss, Activation activation) {
        return new OutputLayer.Builder(loss).nOut(units).activation(activation);
    }

    static RnnOutputLayer.Builder stepSoftmax(int classes) {
        return new RnnOutputLayer.Builder(LossFunction.MCXENT).nOut(classes).activation(Activation.SOFTMAX);
    }

    static LSTM.Builder lstm(int units) { return new LSTM.Builder().nOut(units); }

    @SuppressWarnings("deprecation")
    static GravesLSTM.Builder graves(int units) { return new GravesLSTM.Builder().nOut(units); }

    @SuppressWarnings("deprecation")
    static GravesBidirectionalLSTM.Builder gravesBidirectional(int units) {
        return new GravesBidirectionalLSTM.Builder().nOut(units);
    }

    static SimpleRnn.Builder simpleRnn(int units) { return new SimpleRnn.Builder().nOut(units); }

    static Convolution1DLayer.Builder conv1d(int filters, int kernel, int stride, ConvolutionMode mode) {
        return new Convolution1DLayer.Builder(kernel, stride).nOut(filters).convolutionMode(mode);
    }

    static Subsampling1DLayer pool1d(PoolingType type, int kernel, int stride, int padding, ConvolutionMode mode) {
        var builder = new Subsampling1DLayer.Builder(kernel, stride).poolingType(type).convolutionMode(mode);
        Subsampling1DLayer layer = (type == PoolingType.PNORM ? builder.pnorm(3) : builder).build();
        layer.setPadding(new int[] {padding, 0}); // The builder would pad the dummy second axis too.
        return layer;
    }

    static ConvolutionLayer.Builder conv(int filters, int height, int width) {
        return new ConvolutionLayer.Builder(height, width).nOut(filters);
    }

    static SubsamplingLayer.Builder pool(PoolingType type, int height, int width) {
        var builder = new SubsamplingLayer.Builder(type).kernelSize(height, width);
        return type == PoolingType.PNORM ? builder.pnorm(3) : builder;
    }

    static GlobalPoolingLayer.Builder globalPool(PoolingType type) {
        return new GlobalPoolingLayer.Builder(type).pnorm(3);
    }

    /** Activation and PReLU layers overwrite a network input that they read, which would spoil it for other branches. */
    static ScaleVertex copy() { return new ScaleVertex(1); }

    static Network globalPools(InputType input) {
        var network = Network.graph(input);
        for (var type : PoolingType.values()) network.branch(lower(type), globalPool(type));
        return network.branch("keep_dimensions", globalPool(PoolingType.AVG).collapseDimensions(false));
    }

    static BatchNormalization.Builder batchNorm() { return new BatchNormalization.Builder(); }

    static String lower(Object value) { return value.toString().toLowerCase(Locale.ROOT); }
}
