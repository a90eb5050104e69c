<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.github.checkpointd</groupId>
    <artifactId>checkpointd-parent</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>checkpointd-spring-ai-alibaba-m4-tests</artifactId>
  <description>Runs the Spring AI Alibaba saver's jar and tests on 1.1.0.0-M4</description>

  <properties>
    <maven.install.skip>true</maven.install.skip>
    <maven.deploy.skip>true</maven.deploy.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.alibaba.cloud.ai</groupId>
      <artifactId>spring-ai-alibaba-graph-core</artifactId>
      <version>1.1.0.0-M4</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.github.checkpointd</groupId>
      <artifactId>checkpointd-spring-ai-alibaba</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.github.checkpointd</groupId>
      <artifactId>checkpointd-spring-ai-alibaba</artifactId>
      <version>${project.version}</version>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.github.checkpointd</groupId>
      <artifactId>checkpointd-client</artifactId>
      <version>${project.version}</version>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <configuration>
          <skipIfEmpty>true</skipIfEmpty>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
