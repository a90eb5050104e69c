<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.github.checkpointd</groupId>
    <artifactId>checkpointd-parent</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>checkpointd-langgraph4j</artifactId>
  <description>A checkpoint saver for LangGraph4j</description>

  <dependencies>
    <dependency>
      <groupId>io.github.checkpointd</groupId>
      <artifactId>checkpointd-client</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.bsc.langgraph4j</groupId>
      <artifactId>langgraph4j-core</artifactId>
      <version>${langgraph4j.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>io.github.checkpointd</groupId>
      <artifactId>checkpointd-client</artifactId>
      <version>${project.version}</version>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>dev.langchain4j</groupId>
      <artifactId>langchain4j-core</artifactId>
      <version>${langchain4j.version}</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
