<?xml version="1.0" encoding="UTF-8"?>
<project>
  <projectKey>A</projectKey>
  <folders>
    <folder fullPath="Ada's-&lt;&amp;&gt;" index="0"/>
  </folders>
  <testCases>
    <testCase>
      <name><![CDATA[UI - Ada's/<&> - x]]]]><![CDATA[>y]]></name>
      <objective><![CDATA[]]></objective>
      <precondition><![CDATA[]]></precondition>
      <folder><![CDATA[Ada's-<&>]]></folder>
      <priority><![CDATA[Normal]]></priority>
      <status><![CDATA[Draft]]></status>
      <labels>
      </labels>
      <issues>
        <issue>
          <key>A-1</key>
        </issue>
      </issues>
      <testScript type="steps">
        <steps>
          <step index="0">
            <description><![CDATA[It's &lt;b&gt;<br />&quot;x&quot;�]]></description>
            <expectedResult><![CDATA[]]></expectedResult>
          </step>
        </steps>
      </testScript>
    </testCase>
  </testCases>
</project>
