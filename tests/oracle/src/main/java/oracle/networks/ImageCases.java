package oracle.networks;

import static oracle.networks.Network.*;
import static oracle.networks.Parts.*;
import static org.deeplearning4j.nn.conf.ConvolutionMode.*;
import static org.deeplearning4j.nn.conf.layers.Convolution3D.DataFormat.*;
import static org.deeplearning4j.nn.conf.layers.PoolingType.*;

import java.util.Map;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.convolutional.*;

/** Layers on images and volumes, in both layouts. */
final class ImageCases {
    static void addTo(Map<String, Network> cases) {
        for (var format : CNN2DFormat.values()) addImages(cases, format);
        for (var format : Convolution3D.DataFormat.values()) addVolumes(cases, format);
        cases.put("dense_prelu_image", graph(InputType.convolutional(4, 2, 3))
                .branch("each_cell", copy(), new PReLULayer.Builder().inputShape(3, 4, 2))
                .branch("each_channel", copy(), new PReLULayer.Builder().inputShape(3, 4, 2).sharedAxes(2, 3)));
        cases.put("pool_global_nchw", globalPools(InputType.convolutional(4, 5, 3)));
        cases.put("pool_global_nhwc", list(InputType.convolutional(4, 5, 3, CNN2DFormat.NHWC), globalPool(MAX), softmax(2)));
        cases.put("pool_global_ncdhw", globalPools(volume(NCDHW)));
        cases.put("pool_global_ndhwc", list(volume(NDHWC), globalPool(AVG).poolingDimensions(1, 2, 3), softmax(3)));
        cases.put("quirk_pool_3d_types", graph(volume(NCDHW))
                .branch("sum", pool3d(SUM, NCDHW)).branch("pnorm", pool3d(PNORM, NCDHW))
                .note("In 3D every pooling type but MAX computes the average."));
        cases.put("pool_global_dimensions", graph(InputType.convolutional(4, 5, 3)).untyped()
                .branch("width", globalPool(MAX).poolingDimensions(3))
                .branch("all", globalPool(SUM).poolingDimensions(1, 2, 3)));
    }

    private static void addImages(Map<String, Network> cases, CNN2DFormat format) {
        String suffix = "_" + lower(format);
        InputType small = InputType.convolutional(4, 3, 2, format);
        cases.put("conv_2d" + suffix, graph(image(format))
                .branch("truncate_padded", conv(2, 3, 2).stride(2, 3).padding(2, 1).dataFormat(format))
                .branch("strict", conv(2, 3, 4).stride(2, 1).convolutionMode(Strict).hasBias(false).dataFormat(format))
                .branch("same", conv(2, 2, 3).stride(3, 2).convolutionMode(Same).dataFormat(format))
                .branch("dilated", conv(2, 3, 2).dilation(2, 3).dataFormat(format))
                .branch("dilated_strided", conv(2, 2, 3).dilation(3, 2).stride(2, 3).convolutionMode(Same).dataFormat(format)));
        cases.put("conv_separable_depthwise" + suffix, graph(image(format))
                .branch("separable", separable(format).stride(2, 3).padding(1, 0))
                .branch("separable_same", separable(format).stride(3, 3).convolutionMode(Same).hasBias(false))
                .branch("separable_dilated", separable(format).dilation(2, 4))
                .branch("depthwise", depthwise(format).stride(3, 4).padding(0, 1))
                .branch("depthwise_same", depthwise(format).stride(4, 4).convolutionMode(Same).hasBias(false))
                .branch("depthwise_dilated", depthwise(format).dilation(3, 4)));
        cases.put("conv_transposed" + suffix, graph(InputType.convolutional(3, 2, 4, format))
                .branch("truncate", deconvolution(format).stride(2, 1))
                .branch("padded", deconvolution(format).stride(2, 3).padding(2, 1).hasBias(false))
                .branch("same", deconvolution(format).stride(2, 3).convolutionMode(Same))
                .branch("dilated", deconvolution(format).dilation(1, 2)));
        cases.put("conv_classifier" + suffix, list(image(format), conv(4, 3, 2).dataFormat(format),
                batchNorm().dataFormat(format), pool(AVG, 2, 3).stride(1, 2).dataFormat(format), dense(5), softmax(3)).scored());

        var pools = graph(InputType.convolutional(5, 6, 2, format));
        for (var type : new PoolingType[] {MAX, AVG, PNORM})
            pools.branch(lower(type) + "_padded", pool(type, 3, 2).stride(2, 3).padding(1, 1).dataFormat(format))
                    .branch(lower(type) + "_same", pool(type, 2, 3).stride(3, 2).convolutionMode(Same).dataFormat(format))
                    .branch(lower(type) + "_dilated", pool(type, 2, 3).stride(1, 2).dilation(3, 2).dataFormat(format));
        cases.put("pool_2d" + suffix, pools
                .branch("avg_counting_padding", pool(AVG, 3, 2).stride(2, 3).padding(1, 1)
                        .dataFormat(format).avgPoolIncludePadInDivisor(true))
                .branch("avg_same_counting_padding", pool(AVG, 2, 3).stride(3, 2).convolutionMode(Same)
                        .dataFormat(format).avgPoolIncludePadInDivisor(true)));
        cases.put("resize_2d" + suffix, graph(small)
                .branch("padding", new ZeroPaddingLayer.Builder(1, 2, 0, 3).dataFormat(format))
                .branch("cropping", new Cropping2D(format, 2, 1, 0, 1))
                .branch("upsampling", new Upsampling2D.Builder().size(new int[] {2, 3}).dataFormat(format)));
        cases.put("norm_image" + suffix, graph(InputType.convolutional(3, 2, 6, format))
                .branch("batch", batchNorm().dataFormat(format))
                .branch("batch_variance", batchNorm().useLogStd(false).eps(0.05).dataFormat(format))
                .branch("batch_locked", batchNorm().lockGammaBeta(true).gamma(0.7).beta(0.2).dataFormat(format))
                .branch("response", new LocalResponseNormalization.Builder().dataFormat(format))
                .branch("response_even", new LocalResponseNormalization.Builder().k(1.5).n(2).alpha(0.3).beta(0.6).dataFormat(format)));
    }

    private static void addVolumes(Map<String, Network> cases, Convolution3D.DataFormat format) {
        String suffix = "_" + lower(format);
        cases.put("conv_3d" + suffix, graph(volume(format))
                .branch("padded", conv3d(format).stride(2, 1, 3).padding(1, 0, 1))
                .branch("same", conv3d(format).stride(2, 3, 2).convolutionMode(Same).hasBias(false))
                .branch("dilated", conv3d(format).dilation(2, 1, 1)));
        var pools = graph(volume(format));
        for (var type : new PoolingType[] {MAX, AVG})
            pools.branch(lower(type) + "_padded", pool3d(type, format).stride(2, 1, 3).padding(1, 0, 1))
                    .branch(lower(type) + "_same", pool3d(type, format).stride(2, 3, 2).convolutionMode(Same));
        cases.put("pool_3d" + suffix, pools);
        InputType small = InputType.convolutional3D(format, 2, 3, 4, 2);
        var resize = graph(small).branch("upsampling", new Upsampling3D.Builder(format, 1).size(new int[] {2, 1, 3}));
        if (format == NCDHW) // These two have no other layout.
            resize.branch("padding", new ZeroPadding3DLayer.Builder(1, 0, 0, 1, 2, 0))
                    .branch("cropping", new Cropping3D(1, 0, 0, 1, 2, 1));
        cases.put("resize_3d" + suffix, resize);
    }

    private static InputType volume(Convolution3D.DataFormat format) {
        return InputType.convolutional3D(format, 3, 4, 5, 2);
    }

    private static SeparableConvolution2D.Builder separable(CNN2DFormat format) {
        return new SeparableConvolution2D.Builder(3, 2).depthMultiplier(2).nOut(4).dataFormat(format);
    }

    private static DepthwiseConvolution2D.Builder depthwise(CNN2DFormat format) {
        return new DepthwiseConvolution2D.Builder(3, 2).depthMultiplier(2).dataFormat(format);
    }

    private static Deconvolution2D.Builder deconvolution(CNN2DFormat format) {
        return new Deconvolution2D.Builder(3, 2).nOut(2).dataFormat(format);
    }

    private static Convolution3D.Builder conv3d(Convolution3D.DataFormat format) {
        return new Convolution3D.Builder(2, 3, 4).nOut(3).dataFormat(format);
    }

    private static Subsampling3DLayer.Builder pool3d(PoolingType type, Convolution3D.DataFormat format) {
        return new Subsampling3DLayer.Builder(type).kernelSize(2, 3, 4).convolutionMode(Truncate).dataFormat(format);
    }
}
