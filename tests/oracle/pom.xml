<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>keras-prep</groupId>
  <artifactId>oracle</artifactId>
  <version>0</version>
  <description>Runs released Deeplearning4j and records its results for the Python tests.</description>

  <properties>
    <!-- The program to run. Choose another with -Doracle.main=CLASS. -->
    <oracle.main>oracle.layers.RecordLayers</oracle.main>
    <dl4j.version>1.0.0-M2.1</dl4j.version>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.deeplearning4j</groupId>
      <artifactId>deeplearning4j-nn</artifactId>
      <version>${dl4j.version}</version>
    </dependency>
    <dependency>
      <!-- Only its preprocessors are used, and they need no HDF5. -->
      <groupId>org.deeplearning4j</groupId>
      <artifactId>deeplearning4j-modelimport</artifactId>
      <version>${dl4j.version}</version>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.nd4j</groupId>
      <artifactId>nd4j-native</artifactId>
      <version>${dl4j.version}</version>
    </dependency>
    <!-- The binaries of this platform alone: nd4j-native-platform would fetch those of all. -->
    <dependency>
      <groupId>org.nd4j</groupId>
      <artifactId>nd4j-native</artifactId>
      <version>${dl4j.version}</version>
      <classifier>${native.platform}</classifier>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>openblas</artifactId>
      <version>0.3.19-1.5.7</version>
      <classifier>${native.platform}</classifier>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
      </plugin>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <version>3.5.0</version>
        <configuration>
          <!-- A JVM of its own, started in this directory: ND4J's threads outlive main(). -->
          <executable>${java.home}/bin/java</executable>
          <arguments>
            <argument>-classpath</argument>
            <classpath/>
            <argument>${oracle.main}</argument>
          </arguments>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>linux-x86_64</id>
      <activation><os><name>Linux</name><arch>amd64</arch></os></activation>
      <properties><native.platform>linux-x86_64</native.platform></properties>
    </profile>
    <profile>
      <id>linux-arm64</id>
      <activation><os><name>Linux</name><arch>aarch64</arch></os></activation>
      <properties><native.platform>linux-arm64</native.platform></properties>
    </profile>
    <profile>
      <id>macosx-x86_64</id>
      <activation><os><family>mac</family><arch>x86_64</arch></os></activation>
      <properties><native.platform>macosx-x86_64</native.platform></properties>
    </profile>
    <profile>
      <id>macosx-arm64</id>
      <activation><os><family>mac</family><arch>aarch64</arch></os></activation>
      <properties><native.platform>macosx-arm64</native.platform></properties>
    </profile>
    <profile>
      <id>windows-x86_64</id>
      <activation><os><family>windows</family><arch>amd64</arch></os></activation>
      <properties><native.platform>windows-x86_64</native.platform></properties>
    </profile>
  </profiles>
</project>
