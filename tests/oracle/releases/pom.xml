<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>keras-prep</groupId>
  <artifactId>oracle-releases</artifactId>
  <version>0</version>
  <description>The classpath of one release of Deeplearning4j on Linux. record.py sets the versions.</description>

  <properties>
    <dl4j.version>1.0.0-M2.1</dl4j.version>
    <dl4j.artifact>deeplearning4j-nn</dl4j.artifact>
    <openblas.group>org.bytedeco</openblas.group>
    <openblas.version>0.3.19-1.5.7</openblas.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.deeplearning4j</groupId>
      <artifactId>${dl4j.artifact}</artifactId>
      <version>${dl4j.version}</version>
    </dependency>
    <dependency>
      <groupId>org.nd4j</groupId>
      <artifactId>nd4j-native</artifactId>
      <version>${dl4j.version}</version>
      <exclusions>
        <!-- Large, and OpenBLAS does the same work. -->
        <exclusion><groupId>*</groupId><artifactId>mkl</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.nd4j</groupId>
      <artifactId>nd4j-native</artifactId>
      <version>${dl4j.version}</version>
      <classifier>linux-x86_64</classifier>
      <exclusions>
        <exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>${openblas.group}</groupId>
      <artifactId>openblas</artifactId>
      <version>${openblas.version}</version>
      <classifier>linux-x86_64</classifier>
      <exclusions>
        <exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>com.google.code.gson</groupId>
      <artifactId>gson</artifactId>
      <version>2.10.1</version>
    </dependency>
  </dependencies>
</project>
