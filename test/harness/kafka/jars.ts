import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { getCacheDirectory, installAtomically } from '../../../cli/dev/embedded/cache.ts';
import { findOnPath, runProgram } from '../../../cli/dev/embedded/programs.ts';

const KAFKA_VERSION = '4.4.0';
const MIN_JAVA_VERSION = 25;
const ARTIFACTS = [
  ['org.apache.kafka', 'kafka_2.13', KAFKA_VERSION],
  ['org.apache.kafka', 'kafka-tools', KAFKA_VERSION],
  ['org.slf4j', 'slf4j-simple', '1.7.36'],
];
const COPY_DEPENDENCIES_GOAL = 'org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies';
/** The C1 compiler and the serial collector start fastest. Bytecode verification is a third of the remaining time. */
const FAST_STARTUP_FLAGS = [
  '-XX:TieredStopAtLevel=1',
  '-XX:+UseSerialGC',
  '-XX:+UnlockDiagnosticVMOptions',
  '-XX:-BytecodeVerificationRemote',
];

const getInstallDirectory = (): string => join(getCacheDirectory(), `kafka-${KAFKA_VERSION}`);

/** Returns the name of a program that Kafka requires and that is not installed, if any. */
export function findMissingKafkaDependency(): string | undefined {
  const versionOutput = spawnSync('java', ['-version'], { encoding: 'utf8' }).stderr ?? '';
  if (Number(/version "(\d+)/.exec(versionOutput)?.[1] ?? 0) < MIN_JAVA_VERSION)
    return `Java ${MIN_JAVA_VERSION} or later`;
  return existsSync(getInstallDirectory()) || findOnPath('mvn').length > 0 ? undefined : 'Maven';
}

/** Returns the JVM arguments for running an Apache Kafka class. Maven downloads the jars into the cache on first use. */
export async function getKafkaJavaArguments(): Promise<string[]> {
  if (!existsSync(getInstallDirectory())) await installAtomically(getInstallDirectory(), fetchJars);
  return [...FAST_STARTUP_FLAGS, '-Xmx384m', '-cp', join(getInstallDirectory(), 'jars', '*')];
}

async function fetchJars(directory: string): Promise<void> {
  const dependencies = ARTIFACTS.map((artifact) => `<dependency>${formatMavenCoordinates(artifact)}</dependency>`).join(
    '',
  );
  const project = `<modelVersion>4.0.0</modelVersion>${formatMavenCoordinates(['tidings', 'kafka-jars', '1'])}`;
  await mkdir(directory);
  await writeFile(
    join(directory, 'pom.xml'),
    `<project>${project}<dependencies>${dependencies}</dependencies></project>`,
  );
  await runProgram('mvn', ['--batch-mode', '--quiet', COPY_DEPENDENCIES_GOAL, '-DoutputDirectory=jars'], {
    cwd: directory,
  });
}

function formatMavenCoordinates([group, artifact, version]: string[]): string {
  return `<groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version>`;
}
